class Log:
    head = None

    def fill(self):
        while True:
            Log.head = (Log.head,)


def main():
    Log().fill()


main()
