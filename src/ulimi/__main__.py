from ulimi.cli import main

main()
