"""share(): a job's own loader, read from whichever stream gives the same batches."""
