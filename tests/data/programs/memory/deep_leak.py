import time
class Log:
    def __init__(self):
        self.rows = []
log = Log()
def down(n, a, b):
    if n:
        return down(n - 1, a, b) + 1
    t = 0
    for i in range(60):
        t += leaf(i)
    log.rows.append({"t": bytearray(100)})
    return t
def leaf(i):
    for k in range(2):
        i = abs(i)
    return i
for r in range(300):
    down(10, 1, 2)
