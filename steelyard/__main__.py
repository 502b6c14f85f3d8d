from steelyard.cli.main import main

main()
