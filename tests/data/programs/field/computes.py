def search(limit):
    n = best = 0
    while n < limit:
        best = max(best, n * n % 97)
        n += 1
def main():
    search(10**9)
main()
