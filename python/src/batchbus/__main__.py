from batchbus._launcher import main

main()
