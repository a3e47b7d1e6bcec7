from poolsmith.cli import main

main()
