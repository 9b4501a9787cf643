class Median:
    def __init__(self, size):
        self.window = [0] * size

    def update(self, value):
        self.window = self.window[1:] + [value]
        return sorted(self.window)[len(self.window) // 2]
