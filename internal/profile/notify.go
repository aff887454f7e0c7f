package profile

import "errors"

// Notify says where to tell people about runs that are blocked, await approval, are rolled back, or are promoted.
type Notify struct {
	// Secret names the Secret whose key url holds the webhook's address, and whose optional key ca.crt holds a private CA.
	Secret string `json:"secret"`
}

// Validate checks the Secret's name.
func (n Notify) Validate() error {
	if !objectName.MatchString(n.Secret) {
		return errors.New("secret: expected the name of a Secret that holds the webhook's url")
	}
	return nil
}
