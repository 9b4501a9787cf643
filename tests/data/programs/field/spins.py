import time
def walk(node):
    total = 0
    while node:
        total += abs(node[0])
        node = node[1]
    return total
def main():
    chain = last = [0, None]
    for _ in range(300):
        chain = [1, chain]
    for i in range(100):
        if i == 40:
            last[1] = chain
        walk(chain)
        time.sleep(0.005)
main()
