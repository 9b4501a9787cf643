import time
running = True
def step():
    return sum(range(50))
def run():
    while running:
        step()
        time.sleep(0.05)
for _ in range(3):
    step()
while True:
    try:
        run()
    except OSError:
        pass
