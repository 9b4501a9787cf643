import time


class App:
    def __init__(self):
        self.readings = []

    def run(self):
        errors = {}
        for i in range(200):
            self.readings.append(bytearray(100))
            errors[i] = "a reading that was out of range: %d" % i
            time.sleep(0.004)


App().run()
