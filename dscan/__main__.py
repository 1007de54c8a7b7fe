from dscan.cli import main

main()
