from truefit.cli import main

main()
