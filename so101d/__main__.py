from so101d.cli.app import main

main()
