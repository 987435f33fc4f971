package main

func Example() {
	main()
	// Output:
	// by-year chunk 0: "placed_on" < $1 OR "placed_on" IS NULL [2024-01-01]
	// by-year chunk 1: "placed_on" >= $1 AND "placed_on" < $2 [2024-01-01 2025-01-01]
	// by-year chunk 2: "placed_on" >= $1 [2025-01-01]
	// the copy has 900 orders, 9 of them without a date
}
