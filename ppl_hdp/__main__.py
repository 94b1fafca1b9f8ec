from ppl_hdp.cli import main

main()
