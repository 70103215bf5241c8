// Package ctest runs workers that are written in C, on libshmetrics.
//
// The worker is libshmetrics/test/actor.c, built with failpoints under ASan and
// UBSan. With SHMETRICS_TEST_C=arm64 it is built for arm64, and runs under qemu.
//
// It speaks the protocol of tests/schedule. Each line is
//
//	PAUSE SECONDS COMMAND ARGUMENT...[; COMMAND ARGUMENT...]...
//
// It runs the commands, and prints "done" and whatever they answer. But at the
// PAUSE-th failpoint, or at the one that the command "at" has named, it prints
// "paused" and waits for the next line. The commands are in actor.c.
package ctest
