import _thread, time
done = []
def work(size):
    try:
        return bytearray(size)
    finally:
        done.append(1)
_thread.start_new_thread(work, (9000000,))
while not done:
    time.sleep_ms(50)
time.sleep_ms(500)
