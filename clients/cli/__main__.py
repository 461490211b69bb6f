from battleship.clients.cli import main

main()
