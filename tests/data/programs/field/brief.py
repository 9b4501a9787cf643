import time
def end_of_fields(frame):
    at = 0
    while at < len(frame):
        at += frame[at]
    return at
def handle(frame):
    return end_of_fields(frame)
count = 0
while True:
    count += 1
    handle(b"\x01\x00" if count == 30 else b"\x02\x00")
    time.sleep(0.02)
