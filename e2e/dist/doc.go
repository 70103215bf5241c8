// Package dist tests the packages, archives and wheels that "make dist" builds.
// "make test-dist" builds them and runs these tests, and "make test-deb" does so for one package.
package dist
