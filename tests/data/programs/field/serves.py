import time
requests = []
def serve():
    while True:
        while not requests:
            time.sleep(0.01)
        print(requests.pop())
serve()
