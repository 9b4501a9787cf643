import time
class Modem:
    def ready(self):
        return False
    def wait(self):
        while not self.ready():
            time.sleep(0.02)
def upload(modem, i):
    if i == 10:
        modem.wait()
def main():
    modem = Modem()
    for i in range(100):
        upload(modem, i)
        time.sleep(0.01)
main()
