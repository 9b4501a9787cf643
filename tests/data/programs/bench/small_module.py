def scale(x):
    return x * x * 3
