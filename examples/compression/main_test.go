package main

func Example() {
	main()
	// Output:
	// dry run: 817 old rows would become 10
	// run 1: 1000 rows became 193; the old ones are in tablerelay_compression_backup_1
	// restored: 1000 rows
}
