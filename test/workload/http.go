package main

import (
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
)

// compress is a web server that gzips a 1 MB JSON document for every request.
// It prints its address once it listens.
func compress([]string) error {
	random := rand.New(rand.NewPCG(1, 0))
	var document []byte
	for len(document) < 1e6 {
		document = fmt.Appendf(document, `{"order":%d,"customer":"c-%05d","state":"shipped","total":%.2f}`+"\n",
			random.Uint32(), random.IntN(1e5), 500*random.Float64())
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if err := emit(listener.Addr().String()); err != nil {
		return err
	}
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		_, err := packed.Write(document)
		if errors.Join(err, packed.Close()) != nil {
			panic(http.ErrAbortHandler)
		}
	}))
}
