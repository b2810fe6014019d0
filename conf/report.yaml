input: auto                 # a folder or a list of them, searched for runs; auto is out, else ./out
out: auto                   # auto is input if that is one folder, else out/report
