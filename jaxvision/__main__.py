from jaxvision.cli import main

main()
