package main

func Example() {
	main()
	// Output:
	// loaded: 3 orders worth 60
	// followed: 4 orders worth 100
}
