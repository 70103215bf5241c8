//go:build !linux

package main

func claimDefaultPath(string) error { return nil }
