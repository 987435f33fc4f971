package main

func Example() {
	main()
	// Output:
	// loaded by index: 3 orders worth 60
	// applied: 2 orders worth 40
}
