import socket
def receive(link):
    return link.recv(10)
def main():
    link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    link.bind(socket.getaddrinfo("127.0.0.1", 0)[0][-1])
    receive(link)
main()
