from stackroll.cli import main

main()
