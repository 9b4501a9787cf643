import adafruit_gps


def sentence(text):
    check = 0
    for character in text:
        check ^= ord(character)
    return ("$%s*%02X\r\n" % (text, check)).encode()


class Uart:
    in_waiting = 80
    sent = 0
    lines = (
        sentence("GPGGA,101530.000,5130.1234,N,00007.5678,W,1,08,0.9,35.4,M,46.9,M,,"),
        sentence("GPRMC,101530.000,A,5130.1234,N,00007.5678,W,0.42,84.4,230394,,,A"),
    )

    def readline(self):
        self.sent += 1
        return self.lines[self.sent & 1]


gps = adafruit_gps.GPS(Uart())


def step():
    for _ in range(10):
        gps.update()
