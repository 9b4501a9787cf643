import time
class Wifi:
    def isconnected(self):
        return False
def connect(wifi):
    while not wifi.isconnected():
        time.sleep(0.05)
try:
    connect(Wifi())
    print("connected")
except KeyboardInterrupt:
    time.sleep(0.5)
