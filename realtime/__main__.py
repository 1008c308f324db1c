from brushcam.cli import main

main()
