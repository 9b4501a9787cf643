import time
def send(n):
    if n > 20: raise OSError(110)
def publish(n):
    while True:
        try:
            return send(n)
        except OSError:
            time.sleep(0.1)
for n in range(1000):
    publish(n); time.sleep(0.02)
