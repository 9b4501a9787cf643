def large():
    return bytearray(640)
def nothing(n):
    return abs(n) + abs(n)
def small():
    return bytearray(64)
def middle():
    small()
    bytearray(320)
    nothing(1)
def rare():
    return bytearray(3200)
def parent(n):
    middle()
    bytearray(128)
    large()
    while n % 50 == 0:
        n += 1
        rare()
def main(n):
    while n:
        parent(n)
        n -= 1
main(500)
