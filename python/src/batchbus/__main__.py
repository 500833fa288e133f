from batchbus._launch.launcher import main

main()
