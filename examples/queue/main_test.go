package main

func Example() {
	main()
	// Output:
	// waiting: 0
	// /: 200 views
	// /pricing: 100 views
}
