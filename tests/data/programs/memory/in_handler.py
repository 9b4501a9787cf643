def fetch():
    return bytearray(9000000)
try:
    fetch()
except Exception as error:
    print("failed:", error)
