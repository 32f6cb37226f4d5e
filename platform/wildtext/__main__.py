from wildtext.cli.main import main

main()
