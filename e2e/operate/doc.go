// Package operate tests the privileged command as an operator runs it, and the files in deploy/.
package operate
