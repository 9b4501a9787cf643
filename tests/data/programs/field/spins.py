import time
def parse(data):
    at = 0
    while at < len(data):
        at += data[at]
    return at
def main():
    for i in range(100):
        parse(b"\1\1\0" if i == 20 else b"\1\1\1" * 2000)
        time.sleep(0.005)
main()
