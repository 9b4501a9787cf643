import time
def read(index):
    return index + 1
def rest():
    for _ in range(2):
        time.sleep_ms(5)
