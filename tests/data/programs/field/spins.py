import time
def walk(node):
    total = 0
    while node:
        total += abs(node[0])
        node = node[1]
    return total
now = getattr(time, "ticks_ms", lambda: time.monotonic_ns() // 1000000)
def main():
    chain = last = [0, None]
    for _ in range(300):
        chain = [1, chain]
    for i in range(100):
        if i == 40:
            last[1] = chain
        # On a fast processor, one walk is too brief for samples to see it.
        until = now() + 5
        walk(chain)
        while now() < until:
            walk(chain)
        time.sleep(0.005)
main()
