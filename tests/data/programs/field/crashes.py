class Sensor:
    def scale(self, raw):
        return 100 // raw
def main():
    for raw in (2, 1, 0):
        Sensor().scale(raw)
main()
