//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/rand"
	"unsafe"
)

// This file encrypts a unique id for its way through PyTorch's store. Python's standard library has no cipher.

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

//export goNewKeyPair
func goNewKeyPair(t *C.thread_t, private, public *C.pythonKey) C.int {
	return serve(t, func() error {
		key, err := ecdh.X25519().GenerateKey(rand.Reader)
		if err != nil {
			return err
		}
		copy(bytesOf(private), key.Bytes())
		copy(bytesOf(public), key.PublicKey().Bytes())
		return nil
	})
}

//export goSealID
func goSealID(t *C.thread_t, sealed *C.pythonSealedId, id *C.gocclUniqueId, public *C.pythonKey) C.int {
	return serve(t, func() error {
		key, err := hpke.DHKEM(ecdh.X25519()).NewPublicKey(bytesOf(public))
		if err != nil {
			return err
		}
		ciphertext, err := hpke.Seal(key, hpke.HKDFSHA256(), hpke.AES256GCM(), nil, bytesOf(id))
		copy(bytesOf(sealed), ciphertext)
		return err
	})
}

//export goUnsealID
func goUnsealID(t *C.thread_t, id *C.gocclUniqueId, sealed *C.pythonSealedId, private *C.pythonKey) C.int {
	return serve(t, func() error {
		key, err := hpke.DHKEM(ecdh.X25519()).NewPrivateKey(bytesOf(private))
		if err != nil {
			return err
		}
		plaintext, err := hpke.Open(key, hpke.HKDFSHA256(), hpke.AES256GCM(), nil, bytesOf(sealed))
		if err != nil {
			return invalid("the unique id in the store was changed, or was meant for another process")
		}
		copy(bytesOf(id), plaintext)
		return nil
	})
}
