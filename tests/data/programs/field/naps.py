import time
def nap(seconds):
    time.sleep(seconds)
def main():
    for _ in range(8):
        nap(0.02)
    while True:
        nap(60)
main()
