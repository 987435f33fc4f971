package main

func serveJob() {}
