from streamrect.cli import main

main()
