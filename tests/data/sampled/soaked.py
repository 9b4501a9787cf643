def f(n):
    return [i + len(TABLE) for i in range(n)]


TABLE = {i: str(i) for i in range(8)}
