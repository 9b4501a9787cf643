import machine, time
dog = machine.WDT(timeout=3000)
pending = [1]
def drain():
    while pending:
        time.sleep(0.05)
def main():
    for i in range(100):
        dog.feed()
        time.sleep(0.01)
        if i == 10:
            drain()
main()
