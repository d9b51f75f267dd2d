package cgroup

import (
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Files is the cgroup file system. Names start with a slash, at its mount point.
type Files interface {
	Read(name string) (string, error)
	Write(name, value string) error
	Glob(pattern string) []string
	// Attr and SetAttr keep a value on a cgroup's folder, which goes when the
	// cgroup does. Setting nil removes it.
	Attr(dir string) ([]byte, error)
	SetAttr(dir string, value []byte) error
}

// Mount is the real file system, mounted at the given folder. It uses plain
// system calls: os.File would register each of these files with epoll.
type Mount string

// DefaultMount is where every distribution mounts cgroups.
const DefaultMount Mount = "/sys/fs/cgroup"

const (
	attrName = "user.cputune" // cgroups take user attributes since Linux 5.7
	attrMax  = 64 << 10       // XATTR_SIZE_MAX
)

func (m Mount) use(op, name string, mode int, use func(fd int) error) error {
	fd, err := unix.Open(string(m)+name, mode|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err == nil {
		err = use(fd)
		_ = unix.Close(fd)
	}
	if err == unix.ENODEV { // the cgroup was removed while the file was open
		err = unix.ENOENT
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: string(m) + name, Err: err}
	}
	return nil
}

// Read implements Files.
func (m Mount) Read(name string) (text string, err error) {
	err = m.use("read", name, unix.O_RDONLY, func(fd int) error {
		var buf [1024]byte
		for {
			n, err := unix.Read(fd, buf[:])
			if err != nil {
				return err
			}
			if text += string(buf[:n]); n < len(buf) {
				return nil
			}
		}
	})
	return text, err
}

// Write implements Files.
func (m Mount) Write(name, value string) error {
	return m.use("write "+value+" to", name, unix.O_WRONLY, func(fd int) error {
		_, err := unix.Write(fd, []byte(value))
		return err
	})
}

// Glob implements Files.
func (m Mount) Glob(pattern string) []string {
	names, _ := filepath.Glob(string(m) + pattern) // fails only on a bad pattern
	return names
}

// Attr implements Files.
func (m Mount) Attr(dir string) ([]byte, error) {
	size, err := unix.Getxattr(string(m)+dir, attrName, nil)
	if err != nil {
		return nil, err
	}
	value := make([]byte, min(size, attrMax))
	_, err = unix.Getxattr(string(m)+dir, attrName, value)
	return value, err
}

// SetAttr implements Files.
func (m Mount) SetAttr(dir string, value []byte) error {
	if value == nil {
		return unix.Removexattr(string(m)+dir, attrName)
	}
	return unix.Setxattr(string(m)+dir, attrName, value, 0)
}
